- id: lockgen-check
  name: lockgen check
  description: Fail if a lock no longer satisfies its spec. Uses no network and never solves.
  language: python
  entry: lockgen check
  # Replace these with the paths of your specs to catch one that was never solved, too.
  args: [--all]
  # A spec can have any name, and a recipe or a local project can outdate its lock as well.
  pass_filenames: false
  always_run: true

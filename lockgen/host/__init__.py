"""What this machine is. These modules observe, and judge nothing."""

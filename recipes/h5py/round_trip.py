import h5py
import numpy as np

assert h5py.version.hdf5_built_version_tuple == h5py.version.hdf5_version_tuple, h5py.version.info
data = np.arange(4096.0).reshape(64, 64)
for compression in ("gzip", "lzf"):
    with h5py.File("round-trip.h5", "w") as file:
        file.create_dataset("data", data=data, compression=compression)
        file.create_dataset("filled", data.shape, compression=compression)[:] = 1
        file.attrs["unit"] = "metre"
    with h5py.File("round-trip.h5", "r") as file:
        assert file["filled"][:].sum() == data.size and file.attrs["unit"] == "metre"
        assert file["data"].compression == compression
        np.testing.assert_array_equal(file["data"], data)

"""The device interface: where a step's arrays live, and whose kernels work on them.

A step reaches its device as `here.device`. Steps take and return arrays of the host, and move them with `put`
and `get`. Each job's kernels are a module, which has the same name in each device's package.
"""

from __future__ import annotations

import functools
import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mixwell_core.batch.devices import contracts
    from mixwell_core.batch.worker import Here


class Device:
    """The CPU. Another device overrides the package, and how arrays are made and moved."""

    package = "mixwell_core.batch.kernels"

    def zeros(self, here: Here, shape: Any, dtype: Any) -> Any:
        return here.zeros(shape, dtype)

    def put(self, array: Any) -> Any:
        """An array or a block of the host, on the device."""
        return array

    def get(self, array: Any) -> Any:
        """An array, or a block that a kernel returned, on the host."""
        return array

    def window(self, array: Any) -> Any:
        """For `here.keep`: shows a C-ordered array as it is whenever it is read."""
        return array

    def snapshot(self, here: Here, array: Any) -> Any:
        """For `here.keep`: a copy of the array as it is now."""
        return here.memory.copy(array)

    @functools.cached_property
    def arithmetic(self) -> contracts.Arithmetic:
        return self._kernels("arithmetic")

    @functools.cached_property
    def comparisons(self) -> contracts.Comparisons:
        return self._kernels("comparisons")

    @functools.cached_property
    def factorising(self) -> contracts.Factorising:
        return self._kernels("factorising")

    @functools.cached_property
    def kernel_sums(self) -> contracts.KernelSums:
        return self._kernels("kernel_sums")

    @functools.cached_property
    def sweeps(self) -> contracts.Sweeps:
        return self._kernels("sweeps")

    def _kernels(self, module: str) -> Any:
        """Imported on demand: each takes a while, and a proxy must load none."""
        return importlib.import_module(f"{self.package}.{module}")


CPU = Device()

"""Asks NVIDIA's driver what it has, and prints the answer as JSON. A script, with the standard library alone.

The driver reads CUDA_VISIBLE_DEVICES once in a process. Asked in a process of its own, it leaves the caller free to
hide a card from PyTorch afterwards, and to fork.
"""

import ctypes
import json
import sys
from typing import Any

NO_DRIVER = {34, 100}  # a stub library, or no visible card
CAPABILITY = (75, 76)  # the attributes that hold its major and minor number


def ask() -> dict[str, Any]:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return {}

    def get(function: str, answer: Any, *arguments: Any) -> Any:
        if status := getattr(driver, function)(ctypes.byref(answer), *arguments):
            raise OSError(f"{function} gave CUDA error {status}")
        return answer

    def card(index: int) -> dict[str, Any]:
        device = get("cuDeviceGet", ctypes.c_int(), index)
        # Only the second version tells the parts of a divided card apart, and drivers before CUDA 11.4 lack it.
        get_uuid = "cuDeviceGetUuid_v2" if hasattr(driver, "cuDeviceGetUuid_v2") else "cuDeviceGetUuid"
        major, minor = (get("cuDeviceGetAttribute", ctypes.c_int(), each, device).value for each in CAPABILITY)
        return {
            "index": index,
            "uuid": get(get_uuid, ctypes.create_string_buffer(16), device).raw.hex(),
            "name": get("cuDeviceGetName", ctypes.create_string_buffer(256), 256, device).value.decode(),
            "memory": get("cuDeviceTotalMem_v2", ctypes.c_size_t(), device).value,
            "capability": 10 * major + minor,
        }

    if status := driver.cuInit(0):
        return {} if status in NO_DRIVER else {"error": f"cuInit gave CUDA error {status}"}
    try:
        count = get("cuDeviceGetCount", ctypes.c_int()).value
        return {"cuda": get("cuDriverGetVersion", ctypes.c_int()).value, "cards": [card(i) for i in range(count)]}
    except OSError as error:
        return {"error": str(error)}


if __name__ == "__main__":
    print(json.dumps(ask()))

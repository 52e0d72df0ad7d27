# The code of docs/targets.md, as released.
# ruff: noqa
# fmt: off
import kerngen as kg

for device in kg.devices():
    print(device.target, device.index, device.name, device.dtypes)

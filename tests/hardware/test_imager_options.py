"""Imager's serial option, in the forms that Imager writes and that people type."""

import pytest

from trackalt_bridge.errors import InputError
from trackalt_hardware.flash.boot_imager import without_console

BEFORE = """\
#cloud-config
user:
  passwd: "$y$j9T$a#b*c{"
#rpi:
#  interfaces:
#    serial: true
write_files:
- path: /etc/mast.yaml
  content: |
    serial: 1234
rpi:
  enable_usb_gadget: true
  interfaces:
    i2c: true
"""
HARDWARE = "    serial:\n      console: false\n      hardware: true\n"
FROM_IMAGER = [
    "    serial: true\n",
    "    serial:\n      console: true\n      hardware: true\n",
    "    serial:\n      console: true\n      hardware: false\n",
    HARDWARE,
]
BY_HAND = [
    "    serial: false\n",
    "    'serial' : yes  # for {debugging\n",
    "    serial: {console: true}\n",
    "    serial:\n\n# why\n        hardware: true\n        console: on\n",
]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("after", ["", "\nruncmd:\n  - [ systemctl, enable, --now, ssh ]\n", "    # x\n    spi: true"])
@pytest.mark.parametrize("option", FROM_IMAGER + BY_HAND)
def test_the_option_becomes_hardware_only_and_nothing_else_changes(option, after, line_end):
    given, wanted = ((BEFORE + each + after).replace("\n", line_end) for each in (option, HARDWARE))
    assert without_console("user-data", given) == wanted


@pytest.mark.parametrize("text", ["", BEFORE, BEFORE.partition("\nrpi:")[0], "rpi: {interfaces: {spi: true}}\n"])
def test_a_file_without_the_option_is_left_alone(text):
    assert without_console("user-data", text) == text


@pytest.mark.parametrize(
    "text",
    [
        "rpi:\n  interfaces: {spi: true, serial: true}\n",
        "rpi:\n  interfaces: {\n    serial: true,\n    spi: true }\n",
        "rpi:\n  interfaces:\n    serial: {\n      console: true\n    }\n",
        "rpi: {\ninterfaces: {serial: true}}\n",
        '{"rpi": {"interfaces": {"serial": true}}}',
        "mine: &mine\n  serial: true\nrpi:\n  interfaces: *mine\n",
    ],
)
def test_a_form_that_cannot_be_changed_safely_is_refused(text):
    with pytest.raises(InputError, match="Remove `serial`"):
        without_console("user-data", text)


@pytest.mark.parametrize("choice", ["default", "console", "console_hardware", "hardware"])
def test_a_preseed_file_gets_the_same_choice(choice):
    text = '[user]\npassword = "console"\n\n[interfaces]\nserial = "{}"\n'
    assert without_console("rpi-preseed.toml", text.format(choice)) == text.format("hardware")

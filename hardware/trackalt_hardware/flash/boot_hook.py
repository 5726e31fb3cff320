"""Have the device install its payload when it starts, beside whatever Raspberry Pi Imager has set up.

The hook only enables a unit. That unit installs in an ordinary boot, and again in each boot until it succeeds, so a
failed or interrupted install never holds up Imager's settings or a login. No text of the user's enters these scripts.
"""

import posixpath

MOUNT = "/boot/firmware"
PAYLOAD = "trackalt"
SCRIPT_NAME = "trackalt-first-boot.sh"
PENDING_NAME = "trackalt-pending.txt"
LOG_NAME = "trackalt-install.log"

PENDING = "While this file is here, the device installs trackalt each time that it starts.\n"

_UNIT = "trackalt-install.service"
_RUN = "systemd.run="
_THEN = ("systemd.run_success_action=reboot", "systemd.unit=kernel-command-line.target")

SCRIPT = f"""\
#!/bin/sh
# Written by trackalt flash. Enables the unit that installs {MOUNT}/{PAYLOAD}.
set -eu
boot={MOUNT}
unit=/etc/systemd/system/{_UNIT}

if [ "${{1-}}" = install ]; then
    /usr/bin/python3 $boot/{PAYLOAD}/agent.pyz install $boot/{PAYLOAD} >$boot/{LOG_NAME} 2>&1 || {{
        cat $boot/{LOG_NAME} >&2
        sync
        exit 1
    }}
    sync
    rm $boot/{PENDING_NAME}
    sync
    exit 0
fi

if [ -e $boot/{PENDING_NAME} ]; then
    cat >$unit.new <<UNIT
[Unit]
Description=Install trackalt from the boot partition
RequiresMountsFor=$boot
ConditionPathExists=$boot/{PENDING_NAME}
After=resize2fs_once.service systemd-growfs-root.service

[Service]
Type=oneshot
ExecStart=/bin/sh $boot/{SCRIPT_NAME} install

[Install]
WantedBy=multi-user.target
UNIT
    sync
    mv $unit.new $unit
    systemctl enable {_UNIT}
    # Bluetooth's service would open the UART that the overlay took from it. Not every release has one.
    if grep -q '^dtoverlay=disable-bt' $boot/config.txt; then
        systemctl disable hciuart.service 2>/dev/null || true
    fi
    sync
    # A boot through systemd.run ends in a restart, which would cut the install short.
    if [ "${{1-}}" = now ]; then
        systemctl start --no-block {_UNIT}
    fi
fi

if grep -q {SCRIPT_NAME} $boot/cmdline.txt; then
    # What follows a command stays for as long as Imager's command needs it.
    sed -e 's| {_RUN}[^ ]*/{SCRIPT_NAME}||' \\
        -e '/ {_RUN}/!s| {_THEN[0]}||' \\
        -e '/ {_RUN}/!s| {_THEN[1]}||' \\
        $boot/cmdline.txt >$boot/cmdline.new
    sync
    mv $boot/cmdline.new $boot/cmdline.txt
    sync
fi
"""

# cloud-init reads vendor-data beside user-data, and runs a boothook in every boot, whatever user-data holds.
VENDOR_DATA = f"""\
#cloud-boothook
#!/bin/sh
if [ -e {MOUNT}/{PENDING_NAME} ]; then sh {MOUNT}/{SCRIPT_NAME} now; fi
"""


def with_hook(words: list[str]) -> list[str]:
    """The kernel's arguments with our script among systemd's commands, ahead of Imager's, which removes them all."""
    commands = [word for word in words if word.startswith(_RUN)]
    if any(command.endswith(SCRIPT_NAME) for command in commands):
        return words
    if not commands:
        return [*words, f"{_RUN}{MOUNT}/{SCRIPT_NAME}", *_THEN]
    # When it sees Imager's /boot/firstrun.sh, the initramfs turns every /boot/ on the line into /boot/firmware/.
    folder = "/boot" if f"{_RUN}/boot/firstrun.sh" in commands else MOUNT
    first = words.index(commands[0])
    return [*words[:first], _RUN + posixpath.join(folder, SCRIPT_NAME), *words[first:]]

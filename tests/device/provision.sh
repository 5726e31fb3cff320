#!/bin/sh
# Process 1 of the base image's only boot: configures the packages, then adds what Raspberry Pi OS Lite adds to Debian.
set -eu
export PATH=/usr/sbin:/usr/bin DEBIAN_FRONTEND=noninteractive
mount -t proc proc /proc
mount -t sysfs sys /sys
ln -sf mawk /usr/bin/awk
printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d

cd /debs
dpkg="dpkg --force-depends --force-unsafe-io --force-confnew"
for package in base-passwd base-files dpkg libc6 perl-base mawk debconf; do
    $dpkg --install "$package"_*.deb
    rm "$package"_*.deb
done
$dpkg --unpack ./*.deb
$dpkg --configure --pending
cd /
rm -r /debs /usr/sbin/policy-rc.d

echo raspberrypi > /etc/hostname
printf '127.0.0.1\tlocalhost\n127.0.1.1\traspberrypi\n' > /etc/hosts
mkdir -p /boot/firmware
cat > /etc/fstab <<END
/dev/vdb1 /boot/firmware vfat defaults 0 2
/dev/vda / ext4 defaults,noatime 0 1
END
useradd --create-home --shell /bin/bash --password '*' pi
echo 'pi ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/010_pi-nopasswd
printf '[Match]\nType=ether\n[Network]\nAddress=10.0.2.15/24\n' > /etc/systemd/network/wired.network
systemctl enable systemd-networkd
# As on a Pi, ssh is off until the first-boot customisation turns it on.
systemctl disable ssh systemd-networkd-wait-online
cat > /etc/cloud/cloud.cfg.d/99_boot_partition.cfg <<END
datasource_list: [NoCloud]
datasource:
  NoCloud:
    seedfrom: file:///boot/firmware/
network: {config: disabled}
END
for unit in cloud-init-local cloud-init; do
    mkdir -p "/etc/systemd/system/$unit.service.d"
    printf '[Unit]\nRequiresMountsFor=/boot/firmware\n' > "/etc/systemd/system/$unit.service.d/boot.conf"
done

rm /provision.sh
sync
echo "Base image provisioned"
busybox poweroff -f

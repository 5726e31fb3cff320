#!/bin/sh
# Unpacks arm64 Debian into the current folder as vmlinuz, initrd and root.img. Run under fakeroot; no arm64 code runs.
set -eu
here=$(dirname "$0")
PATH=$PATH:/usr/sbin:/sbin

mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1)
: "${mirror:?apt knows no Debian mirror. Run apt-get update on a Debian host.}"

mmdebstrap --mode=chrootless --variant=extract --arch=arm64 \
    --include='?essential' \
    --include=mawk,usr-is-merged,systemd,systemd-sysv,udev,kmod,dbus,python3,openssh-server,sudo,libstdc++6 \
    --include=busybox-static,iproute2,cloud-init,linux-image-arm64 \
    --setup-hook='for d in bin sbin lib; do mkdir -p "$1/usr/$d"; ln -s "usr/$d" "$1/$d"; done' \
    --extract-hook='mkdir "$1/debs"; cp "$1"/var/cache/apt/archives/*.deb "$1/debs"' \
    bookworm root "deb $mirror bookworm main"

modules="virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci virtio_blk virtio-rng failover net_failover virtio_net
    crc16 crc32c_generic mbcache jbd2 ext4 fat vfat nls_cp437 nls_ascii nls_utf8 autofs4"
mkdir -p initramfs/bin initramfs/dev initramfs/proc initramfs/root
cp root/bin/busybox initramfs/bin/
for module in $modules; do
    find root/usr/lib/modules -name "$module.ko" -exec cp {} initramfs/ \;
done
cat > initramfs/init <<INIT
#!/bin/busybox sh
busybox mount -t devtmpfs dev /dev
for module in $(echo $modules); do busybox insmod /\$module.ko; done
busybox mount -t ext4 /dev/vda /root
busybox mount --move /dev /root/dev
[ -e /root/provision.sh ] && exec busybox switch_root /root /bin/sh /provision.sh
exec busybox switch_root /root /sbin/init
INIT
chmod +x initramfs/init
(cd initramfs && find . | cpio --quiet -o -H newc) > initrd
mv root/boot/vmlinuz-* vmlinuz

rm -r root/usr/lib/modules root/debs/linux-* root/debs/initramfs-tools*
cp "$here/provision.sh" root/
mkfs.ext4 -q -d root root.img 4G
rm -r root initramfs

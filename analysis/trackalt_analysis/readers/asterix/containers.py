"""Tell the containers of ASTERIX apart by their first bytes."""

import codecs

from trackalt_analysis.readers.files import Head
from trackalt_bridge.wire.sniffing import is_asterix, starts_with_blocks

RAW, FINAL, TIMED, PCAP, PCAPNG = "asterix", "asterix-final", "asterix-timed", "pcap", "pcapng"
FINAL_HEADER_BYTES, FINAL_FOOTER = 8, b"\xa5" * 4
TIMED_HEADER_BYTES = 8

_PCAP_MAGICS = (b"\xa1\xb2\xc3\xd4", b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\x3c\x4d", b"\x4d\x3c\xb2\xa1")
_PCAPNG_MAGIC, _PCAPNG_BYTE_ORDERS = b"\n\r\r\n", (b"\x1a\x2b\x3c\x4d", b"\x4d\x3c\x2b\x1a")


def container_of(head: bytes) -> str | None:
    """PCAP, PCAPNG, TIMED or FINAL, if the file starts as one does."""
    if head.startswith(_PCAP_MAGICS):
        return PCAP
    if head.startswith(_PCAPNG_MAGIC) and head[8:12] in _PCAPNG_BYTE_ORDERS:
        return PCAPNG
    size = int.from_bytes(head[:4], "little")
    if 0 < size <= 0xFFFF and starts_with_blocks(head[TIMED_HEADER_BYTES : TIMED_HEADER_BYTES + size]):
        return TIMED
    length = int.from_bytes(head[:2])
    return FINAL if length > FINAL_HEADER_BYTES and head[length - 4 : length] == FINAL_FOOTER else None


def asterix_format(head: Head) -> str | None:
    """A container, or RAW for bare blocks. None for any other file."""
    if b"\0" not in head.data or head.data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return None
    return container_of(head.data) or (RAW if is_asterix(head.data) else None)

"""Tell the containers of ASTERIX apart by their first bytes."""

RAW, FINAL, TIMED, PCAP, PCAPNG = "asterix", "asterix-final", "asterix-timed", "pcap", "pcapng"
FINAL_HEADER_BYTES, FINAL_FOOTER = 8, b"\xa5" * 4
TIMED_HEADER_BYTES = 8

_PCAP_MAGICS = (b"\xa1\xb2\xc3\xd4", b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\x3c\x4d", b"\x4d\x3c\xb2\xa1")
_PCAPNG_MAGIC, _PCAPNG_BYTE_ORDERS = b"\n\r\r\n", (b"\x1a\x2b\x3c\x4d", b"\x4d\x3c\x2b\x1a")
# Two bytes of text, read as a length, give at least this.
_TEXT_LENGTH = 0x0900
_CONVINCING_BLOCKS = 16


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


def starts_with_blocks(head: bytes) -> bool:
    """Whether block lengths lead from one to the next, many times or to the very end."""
    at = 0
    for _ in range(_CONVINCING_BLOCKS):
        length = int.from_bytes(head[at + 1 : at + 3])
        if not 3 < length < _TEXT_LENGTH or not head[at]:
            return False
        at += length
        if at == len(head):
            break
    return True

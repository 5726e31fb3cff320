/* The `frames` codec. It works a byte at a time, so neither byte order nor the width of `int` matters. */
#include "trackalt_frames.h"

#include <string.h>

enum { KIND_UPDATE = 0x11, KIND_ANSWER = 0x12, KIND_STATUS = 0x13, KIND_RESET = 0x14 };
enum { CRC_BYTES = 4, VARINT_BITS = 56, OPTIONAL_NUMBERS = 10, FIRST_UNKNOWN_FLAG = 1 << 12 };
/* COBS replaces each zero by the distance to the next. This distance, the longest, stands for no zero. */
enum { NO_ZERO = 255 };

#define CRC_START UINT32_C(0xFFFFFFFF)
/* What the register holds after any body and its own checksum. So a frame can be checked without being kept. */
#define CRC_RESIDUE UINT32_C(0xDEBB20E3)
/* Counts from here on do not fit a varint. */
#define COUNT_LIMIT (INT64_C(1) << (VARINT_BITS - 1))

/* Bit by bit, because a table would take 1 kB. */
static uint32_t crc_step(uint32_t crc, uint8_t byte)
{
    crc ^= byte;
    for (int bit = 0; bit < 8; bit++) {
        crc = (crc & 1) ? (crc >> 1) ^ UINT32_C(0xEDB88320) : crc >> 1;
    }
    return crc;
}

static bool is_id(const uint8_t *id, size_t length)
{
    if (length < 1 || length > TRACKALT_ID_BYTES) {
        return false;
    }
    for (size_t at = 0; at < length; at++) {
        if (id[at] < ' ') {
            return false;
        }
    }
    return true;
}

static size_t put_count(uint8_t *frame, size_t at, int64_t count)
{
    uint64_t zigzag = count < 0 ? ~((uint64_t)count << 1) : (uint64_t)count << 1;
    for (; zigzag > 0x7F; zigzag >>= 7) {
        frame[at++] = (uint8_t)(zigzag | 0x80);
    }
    frame[at++] = (uint8_t)zigzag;
    return at;
}

/* Make a frame of the body in frame[1] to frame[end - 1]. Ours are under 254 bytes, so they are stuffed in place. */
static size_t seal(uint8_t *frame, size_t end)
{
    uint32_t crc = CRC_START;
    for (size_t at = 1; at < end; at++) {
        crc = crc_step(crc, frame[at]);
    }
    for (int place = 0; place < CRC_BYTES; place++, crc >>= 8) {
        frame[end++] = (uint8_t)~crc;
    }
    frame[end] = 0;
    for (size_t at = 1, code_at = 0; at <= end; at++) {
        if (frame[at] == 0) {
            frame[code_at] = (uint8_t)(at - code_at);
            code_at = at;
        }
    }
    return end + 1;
}

static bool is_sendable(const trackalt_update *update)
{
    return update->track_id && is_id((const uint8_t *)update->track_id, strlen(update->track_id))
        && update->flags < FIRST_UNKNOWN_FLAG
        && update->time_ms >= -COUNT_LIMIT && update->time_ms < COUNT_LIMIT
        && update->lat_udeg >= -INT32_C(90000000) && update->lat_udeg <= INT32_C(90000000)
        && update->lon_udeg >= -INT32_C(180000000) && update->lon_udeg <= INT32_C(360000000);
}

size_t trackalt_write_update(const trackalt_update *update, uint8_t frame[TRACKALT_FRAME_BYTES])
{
    const int32_t optional[OPTIONAL_NUMBERS] = {
        update->alt_dm,   update->v_east_dmps,  update->v_north_dmps, update->v_up_cmps,   update->alt_sigma_dm,
        update->radar_id, update->snr_tenth_db, update->plot_alt_dm,  update->plot_age_ms, update->alt_source,
    };
    if (!is_sendable(update)) {
        return 0;
    }
    size_t at = 1;
    frame[at++] = KIND_UPDATE;
    frame[at++] = (uint8_t)update->flags;
    frame[at++] = (uint8_t)(update->flags >> 8);
    at = put_count(frame, at, update->time_ms);
    at = put_count(frame, at, update->lat_udeg);
    at = put_count(frame, at, update->lon_udeg);
    for (int bit = 0; bit < OPTIONAL_NUMBERS; bit++) {
        if (update->flags & (1u << bit)) {
            at = put_count(frame, at, optional[bit]);
        }
    }
    const size_t id_bytes = strlen(update->track_id);
    memcpy(frame + at, update->track_id, id_bytes);
    return seal(frame, at + id_bytes);
}

size_t trackalt_write_reset(uint8_t frame[TRACKALT_FRAME_BYTES])
{
    frame[0] = 0; /* closes whatever was left unfinished on the line */
    frame[2] = KIND_RESET;
    return 1 + seal(frame + 1, 2);
}

int32_t trackalt_radar_id(const char *name)
{
    uint32_t hash = UINT32_C(2166136261); /* FNV-1a */
    for (; *name; name++) {
        hash = (hash ^ (uint8_t)*name) * UINT32_C(16777619);
    }
    return (int32_t)(UINT32_C(65536) + hash % UINT32_C(2147418112));
}

/* Returns false if the varint is cut short or too long. */
static bool take_count(const uint8_t **at, const uint8_t *end, int64_t *count)
{
    uint64_t zigzag = 0;
    for (int shift = 0; *at < end && shift < VARINT_BITS; shift += 7) {
        const uint8_t byte = *(*at)++;
        zigzag |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80) {
            *count = (zigzag & 1) ? -(int64_t)(zigzag >> 1) - 1 : (int64_t)(zigzag >> 1);
            return true;
        }
    }
    return false;
}

static bool take_answer(const uint8_t *body, size_t length, trackalt_answer *answer)
{
    if (length < 2 || body[0] != KIND_ANSWER || body[1] > TRACKALT_UNUSABLE) {
        return false;
    }
    const uint8_t *at = body + 2, *end = body + length;
    int64_t time_ms;
    int32_t numbers[5];
    if (!take_count(&at, end, &time_ms)) {
        return false;
    }
    for (int index = 0; index < 5; index++) {
        int64_t count = TRACKALT_NO_NUMBER;
        if (body[1] != TRACKALT_UNUSABLE && !take_count(&at, end, &count)) {
            return false;
        }
        numbers[index] = (int32_t)(count < INT32_MIN || count > INT32_MAX ? TRACKALT_NO_NUMBER : count);
    }
    const size_t id_bytes = (size_t)(end - at);
    if (!is_id(at, id_bytes)) {
        return false;
    }
    memcpy(answer->track_id, at, id_bytes);
    answer->track_id[id_bytes] = '\0';
    answer->time_ms = time_ms;
    answer->status = (trackalt_answer_status)body[1];
    answer->correction_dm = numbers[0];
    answer->corrected_alt_dm = numbers[1];
    answer->bound95_dm = numbers[2];
    answer->error_dm = numbers[3];
    answer->window_error_dm = numbers[4];
    return true;
}

static void begin_frame(trackalt_reader *reader)
{
    reader->length = 0;
    reader->crc = CRC_START;
    reader->code = reader->left = 0;
    reader->overflowed = false;
}

static void keep(trackalt_reader *reader, uint8_t byte)
{
    reader->crc = crc_step(reader->crc, byte);
    if (reader->length < reader->capacity) {
        reader->body[reader->length++] = byte;
    } else {
        reader->overflowed = true;
    }
}

static trackalt_event end_frame(trackalt_reader *reader, trackalt_answer *answer)
{
    if (!reader->code) {
        return TRACKALT_GOT_NOTHING;
    }
    if (reader->left || reader->crc != CRC_RESIDUE || reader->length <= CRC_BYTES) {
        return TRACKALT_GOT_UNREADABLE;
    }
    const size_t length = reader->length - CRC_BYTES;
    if (reader->body[0] == KIND_STATUS) {
        reader->body[length] = '\0';
        reader->has_status = !reader->overflowed;
        return TRACKALT_GOT_STATUS;
    }
    const bool is_answer = !reader->overflowed && take_answer(reader->body, length, answer);
    return is_answer ? TRACKALT_GOT_ANSWER : TRACKALT_GOT_UNREADABLE;
}

void trackalt_reader_init(trackalt_reader *reader, uint8_t *buffer, size_t capacity)
{
    reader->body = buffer;
    reader->capacity = capacity;
    reader->has_status = false;
    begin_frame(reader);
}

trackalt_event trackalt_read(trackalt_reader *reader, uint8_t byte, trackalt_answer *answer)
{
    reader->has_status = false;
    if (byte == 0) {
        const trackalt_event event = end_frame(reader, answer);
        begin_frame(reader);
        return event;
    }
    if (reader->left) {
        reader->left--;
        keep(reader, byte);
    } else {
        if (reader->code && reader->code != NO_ZERO) {
            keep(reader, 0);
        }
        reader->code = byte;
        reader->left = (uint8_t)(byte - 1);
    }
    return TRACKALT_GOT_NOTHING;
}

const char *trackalt_status_json(const trackalt_reader *reader)
{
    return reader->has_status ? (const char *)reader->body + 1 : NULL;
}

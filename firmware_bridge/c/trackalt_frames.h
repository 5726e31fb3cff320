/* Write updates and read answers in trackalt's `frames` format, version 1. See docs/reference/protocol.md.
 *
 * C99, with no allocation, floating point, I/O or global state. Every number is a whole count of the unit in its
 * name: dm is 0.1 m, and udeg is 0.000001 degrees.
 */
#ifndef TRACKALT_FRAMES_H
#define TRACKALT_FRAMES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TRACKALT_ID_BYTES 64
/* Room for any frame that we write: kind, flags, time, 12 numbers, id, checksum, and 2 bytes of stuffing. */
#define TRACKALT_FRAME_BYTES (1 + 2 + 8 + 12 * 5 + TRACKALT_ID_BYTES + 4 + 2)
/* A reader's buffer of this size holds any answer: kind, status, 6 numbers, id and checksum. */
#define TRACKALT_ANSWER_BYTES (1 + 1 + 6 * 8 + TRACKALT_ID_BYTES + 4)
/* In an answer, in place of a number that it does not have. */
#define TRACKALT_NO_NUMBER (-2147483647L - 1)

/* An update's flags. An optional number is sent only if its flag is set. */
enum {
    TRACKALT_HAS_ALT = 1 << 0,
    TRACKALT_HAS_V_EAST = 1 << 1,
    TRACKALT_HAS_V_NORTH = 1 << 2,
    TRACKALT_HAS_V_UP = 1 << 3,
    TRACKALT_HAS_ALT_SIGMA = 1 << 4,
    TRACKALT_HAS_RADAR_ID = 1 << 5,
    TRACKALT_HAS_SNR = 1 << 6,
    TRACKALT_HAS_PLOT_ALT = 1 << 7,
    TRACKALT_HAS_PLOT_AGE = 1 << 8,
    TRACKALT_HAS_ALT_SOURCE = 1 << 9,
    TRACKALT_NO_NEW_PLOT = 1 << 10,
    TRACKALT_TRACK_ENDED = 1 << 11
};

typedef struct {
    const char *track_id; /* 1 to 64 bytes of UTF-8, with no control characters */
    int64_t time_ms;      /* since 1970, UTC */
    int32_t lat_udeg, lon_udeg;
    uint16_t flags;
    int32_t alt_dm;
    int32_t v_east_dmps, v_north_dmps, v_up_cmps;
    int32_t alt_sigma_dm;
    int32_t radar_id;
    int32_t snr_tenth_db;
    int32_t plot_alt_dm, plot_age_ms;
    uint8_t alt_source; /* 1 + SRC of I062/080 */
} trackalt_update;

typedef enum {
    TRACKALT_OK,
    TRACKALT_WARMING,
    TRACKALT_COASTING,
    TRACKALT_OUTSIDE,
    TRACKALT_LATE,
    TRACKALT_UNUSABLE
} trackalt_answer_status;

typedef struct {
    char track_id[TRACKALT_ID_BYTES + 1];
    int64_t time_ms;
    trackalt_answer_status status;
    int32_t correction_dm, corrected_alt_dm, bound95_dm, error_dm, window_error_dm;
} trackalt_answer;

typedef enum {
    TRACKALT_GOT_NOTHING, /* no frame has ended */
    TRACKALT_GOT_ANSWER,
    TRACKALT_GOT_STATUS,
    TRACKALT_GOT_UNREADABLE /* a frame that is damaged, or of another kind or version */
} trackalt_event;

/* The state of one incoming line. Its fields are private. */
typedef struct {
    uint8_t *body;
    size_t capacity, length;
    uint32_t crc;
    uint8_t code, left;
    bool overflowed, has_status;
} trackalt_reader;

/* These write a frame and return its length. The first returns 0 if the id, time, position or flags are invalid. */
size_t trackalt_write_update(const trackalt_update *update, uint8_t frame[TRACKALT_FRAME_BYTES]);
size_t trackalt_write_reset(uint8_t frame[TRACKALT_FRAME_BYTES]);

/* The `radar_id` of a radar that had a name in training, and not a number. */
int32_t trackalt_radar_id(const char *name);

/* The reader keeps using `buffer`, which should have TRACKALT_ANSWER_BYTES or more. */
void trackalt_reader_init(trackalt_reader *reader, uint8_t *buffer, size_t capacity);

/* Give it each byte that arrives. `answer` is changed only when this returns TRACKALT_GOT_ANSWER. */
trackalt_event trackalt_read(trackalt_reader *reader, uint8_t byte, trackalt_answer *answer);

/* After TRACKALT_GOT_STATUS and until the next byte, the status as JSON. NULL if the buffer was too small for it. */
const char *trackalt_status_json(const trackalt_reader *reader);

#ifdef __cplusplus
}
#endif

#endif

/* The codec as a program. `write` turns lines of counts into frames, and `read BYTES` turns frames into lines.
 * `reset` writes a reset, and `name NAME` gives a radar's number. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "trackalt_frames.h"

static void write_frames(void)
{
    uint8_t frame[TRACKALT_FRAME_BYTES];
    char id[100];
    trackalt_update u = {.track_id = id};
    int32_t *numbers[] = {&u.lat_udeg,     &u.lon_udeg, &u.alt_dm,       &u.v_east_dmps, &u.v_north_dmps, &u.v_up_cmps,
                          &u.alt_sigma_dm, &u.radar_id, &u.snr_tenth_db, &u.plot_alt_dm, &u.plot_age_ms};
    while (scanf("%99s %" SCNu16 " %" SCNd64, id, &u.flags, &u.time_ms) == 3) {
        for (size_t at = 0; at < sizeof numbers / sizeof *numbers; at++) {
            if (scanf("%" SCNd32, numbers[at]) != 1) {
                exit(1);
            }
        }
        if (scanf("%" SCNu8, &u.alt_source) != 1) {
            exit(1);
        }
        fwrite(frame, 1, trackalt_write_update(&u, frame), stdout);
    }
}

static void read_frames(size_t capacity)
{
    uint8_t *buffer = malloc(capacity); /* of just that size, for the sanitizer to guard */
    trackalt_reader reader;
    trackalt_answer a;
    trackalt_reader_init(&reader, buffer, capacity);
    for (int byte; (byte = getchar()) != EOF;) {
        const trackalt_event event = trackalt_read(&reader, (uint8_t)byte, &a);
        if (event == TRACKALT_GOT_ANSWER) {
            printf("answer %s %" PRId64 " %d %" PRId32 " %" PRId32 " %" PRId32 " %" PRId32 " %" PRId32 "\n", a.track_id,
                   a.time_ms, (int)a.status, a.correction_dm, a.corrected_alt_dm, a.bound95_dm, a.error_dm,
                   a.window_error_dm);
        } else if (event == TRACKALT_GOT_STATUS) {
            const char *json = trackalt_status_json(&reader);
            printf("status %s\n", json ? json : "null");
        } else if (event == TRACKALT_GOT_UNREADABLE) {
            puts("unreadable");
        }
    }
    free(buffer);
}

int main(int count, char **words)
{
    uint8_t frame[TRACKALT_FRAME_BYTES];
    if (count == 2 && words[1][0] == 'w') {
        write_frames();
    } else if (count == 2) {
        fwrite(frame, 1, trackalt_write_reset(frame), stdout);
    } else if (words[1][0] == 'r') {
        read_frames(strtoul(words[2], NULL, 10));
    } else {
        printf("%" PRId32, trackalt_radar_id(words[2]));
    }
    return 0;
}

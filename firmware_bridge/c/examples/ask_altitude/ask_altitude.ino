// Sends a made-up track to trackalt on Serial1, and prints each corrected altitude on Serial.
#include <Arduino.h>

#include "trackalt_frames.h"

static const uint32_t UPDATE_EVERY_MS = 1000;

static uint8_t incoming[TRACKALT_ANSWER_BYTES];
static trackalt_reader reader;
static trackalt_update update;
static uint32_t sent_at_ms;

static void send_update()
{
    // Take these from your tracker. This aircraft flies north at 200 m/s.
    update.time_ms += UPDATE_EVERY_MS;
    update.lat_udeg += 1797;

    uint8_t frame[TRACKALT_FRAME_BYTES];
    Serial1.write(frame, trackalt_write_update(&update, frame));
}

static void show(const trackalt_answer &answer)
{
    Serial.print(answer.track_id);
    if (answer.status == TRACKALT_OK) {
        Serial.print(" is at ");
        Serial.print(answer.corrected_alt_dm / 10);
        Serial.println(" m");
    } else {
        Serial.print(" has status ");
        Serial.println(static_cast<int>(answer.status));
    }
}

void setup()
{
    Serial.begin(115200);
    Serial1.begin(115200);
    trackalt_reader_init(&reader, incoming, sizeof incoming);

    update.track_id = "17";
    update.time_ms = 1791061249250LL;
    update.lat_udeg = 55317270;
    update.lon_udeg = 8714080;
    update.alt_dm = 116392;
    update.v_north_dmps = 2000;
    update.flags = TRACKALT_HAS_ALT | TRACKALT_HAS_V_EAST | TRACKALT_HAS_V_NORTH | TRACKALT_HAS_V_UP;
}

void loop()
{
    while (Serial1.available() > 0) {
        trackalt_answer answer;
        if (trackalt_read(&reader, static_cast<uint8_t>(Serial1.read()), &answer) == TRACKALT_GOT_ANSWER) {
            show(answer);
        }
    }
    if (millis() - sent_at_ms >= UPDATE_EVERY_MS) {
        sent_at_ms += UPDATE_EVERY_MS;
        send_update();
    }
}

// As much of Arduino as the example uses. Serial is standard error, and Serial1 is standard input.
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

struct Console {
    void begin(unsigned long) {}
    void print(const char *text) { fputs(text, stderr); }
    void print(long number) { fprintf(stderr, "%ld", number); }
    template <typename Value> void println(Value value) { print(value), print("\n"); }
};

struct Uart {
    void begin(unsigned long) {}
    size_t write(const uint8_t *bytes, size_t count) { return static_cast<size_t>(::write(0, bytes, count)); }
    int available()
    {
        int count = 0;
        ioctl(0, FIONREAD, &count);
        return count;
    }
    int read()
    {
        uint8_t byte;
        return ::read(0, &byte, 1) == 1 ? byte : -1;
    }
};

static Console Serial;
static Uart Serial1;
static uint32_t clock_ms;

static uint32_t millis() { return clock_ms; }
void setup();
void loop();

int main()
{
    for (setup(); clock_ms < 30000; clock_ms += 100) {  // a hundred times as fast as a board's clock
        loop();
        usleep(1000);
    }
    for (clock_ms -= 100;; usleep(1000)) {
        loop();
    }
}

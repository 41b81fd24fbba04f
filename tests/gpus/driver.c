// A stand-in for libcuda.so.1, with the signatures of cuda.h. MOCK_CARDS has a line "MiB capability name" for each card.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct { size_t mebibytes; int capability; char name[64]; } cards[8];
static int count;

int cuInit(unsigned flags) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    int status = atoi(getenv("MOCK_STATUS"));
    if (status < 0) abort();
    if (status) return status;
    for (char *line = strtok(getenv("MOCK_CARDS"), "\n"); line; line = strtok(NULL, "\n"), count++)
        sscanf(line, "%zu %d %63[^\n]", &cards[count].mebibytes, &cards[count].capability, cards[count].name);
    return !count || (visible && !strcmp(visible, "-1")) ? 100 : 0;
}
int cuDriverGetVersion(int *version) { *version = atoi(getenv("MOCK_CUDA")); return 0; }
int cuDeviceGetCount(int *found) { *found = count; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int length, int device) { strncpy(name, cards[device].name, length); return 0; }
int cuDeviceGetUuid_v2(char *uuid, int device) { memset(uuid, device, 16); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = cards[device].mebibytes << 20; return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    *value = attribute == 75 ? cards[device].capability / 10 : cards[device].capability % 10;
    return attribute == 75 || attribute == 76 ? 0 : 1;
}

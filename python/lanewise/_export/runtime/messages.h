// The words for a kernel's failures and prints.
#pragma once

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lanewise.h"
#include "rt/task.h"

enum { kNumberBytes = 40 };

/// A place that may fail or print. In its text, `{3}` is detail 3 as an integer, a letter as in
/// `{3:f}` gives another type, and braces that are meant are doubled.
typedef struct {
  lanewise_status status;
  const char* text;
} Site;

/// Fills in the context's message, and gives the status.
__attribute__((format(printf, 3, 4))) static inline lanewise_status refuse(
    lanewise_context* context, lanewise_status status, const char* format, ...) {
  if (context == NULL) return status;
  va_list values;
  va_start(values, format);
  (void)vsnprintf(context->message, sizeof context->message, format, values);
  va_end(values);
  return status;
}

static inline double double_from_bits(uint64_t bits) {
  double value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

static inline float float_from_bits(uint32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/// The shortest digits that read back as `value`, laid out as Python does.
static inline void format_real(char* out, double value, bool is_single) {
  int decimals = 0;
  for (; decimals <= 16; ++decimals) {
    (void)snprintf(out, kNumberBytes, "%.*e", decimals, value);
    if ((is_single ? (double)strtof(out, NULL) : strtod(out, NULL)) == value) break;
  }
  const char* mark = strchr(out, 'e');
  if (mark == NULL) {
    if (strstr(out, "nan") != NULL) (void)snprintf(out, kNumberBytes, "nan");
    return;
  }
  const int exponent = (int)strtol(mark + 1, NULL, 10);
  if (exponent < -4 || exponent >= 16) return;
  const int places = decimals > exponent ? decimals - exponent : 1;
  (void)snprintf(out, kNumberBytes, "%.*f", places < 20 ? places : 20, strtod(out, NULL));
}

static inline void format_detail(char* out, int type, int64_t detail) {
  const uint64_t bits = (uint64_t)detail;
  switch (type) {
    case 'b': (void)snprintf(out, kNumberBytes, "%s", bits != 0 ? "True" : "False"); break;
    case 'u': (void)snprintf(out, kNumberBytes, "%" PRIu64, bits); break;
    case 'f': format_real(out, float_from_bits((uint32_t)bits), true); break;
    case 'd': format_real(out, double_from_bits(bits), false); break;
    default: (void)snprintf(out, kNumberBytes, "%" PRId64, detail);
  }
}

/// Writes as much as fits in `room` bytes, the last zero included.
static inline void format_site(char* out, size_t room, const char* text, const int64_t* details) {
  const char* last = out + room - 1;
  for (; *text != '\0' && out < last; ++text) {
    if (*text != '{' || text[1] == '{') {
      if (*text == '{' || *text == '}') ++text;
      *out++ = *text;
      continue;
    }
    char* rest = NULL;
    const long index = strtol(text + 1, &rest, 10);
    char number[kNumberBytes];
    format_detail(number, *rest == ':' ? rest[1] : 'i', details[index]);
    for (const char* digit = number; *digit != '\0' && out < last; ++digit) *out++ = *digit;
    text = strchr(rest, '}');
  }
  *out = '\0';
}

/// Gives false if there is no memory for the line.
static inline bool print_site(const lanewise_context* context, const Site* site,
                              const int64_t* details) {
  const size_t room = strlen(site->text) + (size_t)kRtMostDetails * kNumberBytes;
  char* line = (char*)malloc(room);
  if (line == NULL) return false;
  format_site(line, room, site->text, details);
  if (context != NULL && context->print != NULL) {
    context->print(context->user, line);
  } else {
    (void)puts(line);
  }
  free(line);
  return true;
}

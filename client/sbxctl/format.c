#include "client/sbxctl/format.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "backends/sys/process.h"
#include "protocol/base/alloc.h"
#include "protocol/base/io.h"
#include "protocol/base/text.h"

const char *const change_op_names[] = {"added", "modified", "deleted", "renamed", NULL};

struct phrase format_phrase(const char *format, ...)
{
    struct phrase phrase;
    va_list args;
    va_start(args, format);
    vsnprintf(phrase.text, sizeof(phrase.text), format, args);
    va_end(args);
    return phrase;
}

struct phrase format_count(int64_t count)
{
    if (count < 1000)
        return format_phrase("%" PRId64, count);
    return format_phrase("%s,%03d", format_count(count / 1000).text, (int)(count % 1000));
}

struct phrase format_counted(int64_t count, const char *noun)
{
    return format_phrase("%s %s%s", format_count(count).text, noun, count == 1 ? "" : "s");
}

struct phrase format_summary(struct json_object *summary)
{
    int64_t total = json_get_int(summary, "total", 0);
    if (total == 0)
        return format_phrase("no changes");

    cleanup_buffer struct buffer parts = {0};
    for (size_t i = 0; change_op_names[i]; i++) {
        int64_t count = json_get_int(summary, change_op_names[i], 0);
        if (count > 0)
            buffer_printf(&parts, "%s%s %s", parts.size > 0 ? ", " : "", format_count(count).text, change_op_names[i]);
    }
    return format_phrase("%s (%s)", format_counted(total, "change").text, buffer_string(&parts));
}

struct phrase format_size(int64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    if (bytes < 1024)
        return format_phrase("%" PRId64 " B", bytes);
    double value = (double)bytes / 1024;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < ARRAY_SIZE(units); unit++)
        value /= 1024;
    return format_phrase("%.1f %s", value, units[unit]);
}

struct phrase format_duration(int64_t ms)
{
    int64_t seconds = ms / 1000;
    if (seconds == 0)
        return format_phrase("%" PRId64 " ms", ms);
    if (seconds < 60)
        return format_phrase("%.1f s", (double)ms / 1000);
    if (seconds < 3600)
        return format_phrase("%" PRId64 " min %" PRId64 " s", seconds / 60, seconds % 60);
    return format_phrase("%" PRId64 " h %" PRId64 " min", seconds / 3600, seconds / 60 % 60);
}

struct phrase format_age(int64_t at_ms)
{
    int64_t minutes = (realtime_ms() - at_ms) / 60000;
    int64_t hours = minutes / 60;
    if (minutes < 1)
        return format_phrase("just now");
    if (hours < 1)
        return format_phrase("%" PRId64 " min ago", minutes);
    if (hours < 48)
        return format_phrase("%" PRId64 " h ago", hours);
    return format_phrase("%" PRId64 " days ago", hours / 24);
}

struct phrase format_time(int64_t at_ms)
{
    struct phrase phrase = {""};
    struct tm local;
    if (localtime_r(&(time_t){at_ms / 1000}, &local))
        strftime(phrase.text, sizeof(phrase.text), "%Y-%m-%d %H:%M:%S", &local);
    return phrase;
}

struct phrase format_signal(int64_t number)
{
    const char *name = signal_name((int)number);
    return name ? format_phrase("SIG%s", name) : format_phrase("signal %" PRId64, number);
}

const char *format_member(struct json_object *object, const char *key, const char *fallback)
{
    const char *text = json_get_string(object, key);
    return text ? text : fallback;
}

const char *format_item(struct json_object *array, size_t index)
{
    const char *text = json_object_get_string(json_object_array_get_idx(array, index));
    return text ? text : "";
}

char *format_list(struct json_object *array)
{
    struct buffer list = {0};
    for (size_t i = 0; i < json_length(array); i++)
        buffer_printf(&list, "%s%s", i > 0 ? ", " : "", format_item(array, i));
    return buffer_take(&list);
}

char *format_command(struct json_object *run)
{
    char *command = json_get_path(run, "command");
    if (command)
        return command;

    struct json_object *exact = json_get(run, "argv_base64");
    struct json_object *argv = exact ? exact : json_get(run, "argv");
    cleanup_strv struct strv words = {0};
    for (size_t i = 0; i < json_length(argv); i++) {
        const char *item = format_item(argv, i);
        cleanup_buffer struct buffer bytes = {0};
        if (exact && base64_decode(&bytes, item, strlen(item)) == 0)
            item = buffer_string(&bytes);
        strv_take(&words, text_shell_word(item));
    }
    return strv_join(&words, " ");
}

char *format_step(struct json_object *step)
{
    if (json_length(json_get(step, "commands")) > 0)
        return format_list(json_get(step, "commands"));
    if (json_string_is(step, "kind", "merged"))
        return xstrdup("(the oldest steps, merged)");
    const char *subject = format_member(step, "subject", "");
    return xasprintf("(%s%s%s)", format_member(step, "kind", ""), *subject ? " " : "", subject);
}

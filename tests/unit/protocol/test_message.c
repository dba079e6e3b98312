/* The messages between our processes, on a stream that several write to and whose peer may break the rules. */
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/resource.h>

#include "protocol/wire/message.h"
#include "tests/unit/policy/unit.h"

#define WRITERS 4
#define MESSAGES_EACH 300
#define PATIENCE_SECONDS 60 /* a reader that waits for good ends the test */

static int ours;
static int theirs;

static int open_pair(void **state)
{
    (void)state;
    alarm(PATIENCE_SECONDS);
    return socket_pair_new(&ours, &theirs);
}

static int close_pair(void **state)
{
    (void)state;
    fd_close(&ours);
    fd_close(&theirs);
    return 0;
}

/* Empty, small, on either side of the largest that goes inline, and far beyond. */
static size_t size_for(uint32_t type)
{
    static const size_t sizes[] = {0, 1, 5000, SOCKET_ATOMIC_BYTES - 8, SOCKET_ATOMIC_BYTES - 7, 300000, 20000};
    return sizes[type % ARRAY_SIZE(sizes)];
}

/* The type decides the payload's size and bytes, and the number of descriptors. */
static int send_numbered(uint32_t type)
{
    cleanup_buffer struct buffer payload = {0};
    memset(buffer_reserve(&payload, size_for(type)), (char)type, size_for(type));
    buffer_commit(&payload, size_for(type));
    return message_send(theirs, type, &payload, &(struct fd_list){{STDERR_FILENO, STDERR_FILENO}, type % 3});
}

static uint32_t receive_numbered(void)
{
    cleanup_message struct message message = {0};
    assert_int_equal(message_receive(ours, &message), 1);
    assert_int_equal(message.payload.size, size_for(message.type));
    assert_int_equal(message.fds.count, message.type % 3);
    size_t same = 0;
    while (same < message.payload.size && message.payload.data[same] == (char)message.type)
        same++;
    assert_int_equal(same, message.payload.size);
    return message.type;
}

static void *write_many(void *first)
{
    for (uint32_t i = 0; i < MESSAGES_EACH; i++)
        if (send_numbered(*(uint32_t *)first + i) < 0)
            abort();
    return NULL;
}

static void test_messages_of_several_writers_arrive_whole_and_in_order(void **state)
{
    (void)state;
    pthread_t threads[WRITERS];
    uint32_t first[WRITERS];
    uint32_t next[WRITERS];
    for (uint32_t i = 0; i < WRITERS; i++) {
        first[i] = next[i] = i * MESSAGES_EACH;
        assert_int_equal(pthread_create(&threads[i], NULL, write_many, &first[i]), 0);
    }
    for (int i = 0; i < WRITERS * MESSAGES_EACH; i++) {
        uint32_t type = receive_numbered();
        assert_int_equal(type, next[type / MESSAGES_EACH]++);
    }
    for (size_t i = 0; i < WRITERS; i++)
        pthread_join(threads[i], NULL);
}

static void test_a_full_socket_takes_no_part_of_a_message(void **state)
{
    (void)state;
    assert_int_equal(fcntl(theirs, F_SETFL, O_NONBLOCK), 0);
    int sent = 0;
    int r = 0;
    while ((r = send_numbered(3)) == 0)
        sent++;
    assert_int_equal(r, -EAGAIN);
    fd_close(&theirs);
    while (sent-- > 0)
        receive_numbered();
    assert_int_equal(message_receive(ours, &(struct message){0}), 0);
}

static void test_a_blocking_reader_never_waits_for_the_rest(void **state)
{
    static const struct {
        uint32_t words[3];
        size_t size;
        int flags;
    } broken[] = {
        {{1}, 3},                      /* part of a header */
        {{1, 100, 0}, 12},             /* part of a payload */
        {{1, 100}, 8},                 /* none of it */
        {{1, SOCKET_ATOMIC_BYTES}, 8}, /* too long */
        {{1, UINT32_MAX}, 8},          /* in a descriptor that is missing */
        {{1}, 1, MSG_OOB},
    };
    (void)state;
    for (size_t i = 0; i < ARRAY_SIZE(broken); i++) {
        if (send(theirs, broken[i].words, broken[i].size, broken[i].flags) < 0 && errno == EOPNOTSUPP)
            continue; /* a kernel without out-of-band data on Unix sockets */
        assert_int_equal(message_receive(ours, &(struct message){0}), -EBADMSG);
    }
}

static void test_a_message_whose_descriptors_are_lost_leaves_the_next_intact(void **state)
{
    (void)state;
    assert_int_equal(send_numbered(2), 0);
    assert_int_equal(send_numbered(1), 0);
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}), 0);
    int r = message_receive(ours, &(struct message){0});
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &limit), 0);
    assert_int_equal(r, -EMFILE);
    assert_int_equal(receive_numbered(), 1);
}

int main(void)
{
#define WITH_PAIR(test) cmocka_unit_test_setup_teardown(test, open_pair, close_pair)
    const struct CMUnitTest tests[] = {
        WITH_PAIR(test_messages_of_several_writers_arrive_whole_and_in_order),
        WITH_PAIR(test_a_full_socket_takes_no_part_of_a_message),
        WITH_PAIR(test_a_blocking_reader_never_waits_for_the_rest),
        WITH_PAIR(test_a_message_whose_descriptors_are_lost_leaves_the_next_intact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

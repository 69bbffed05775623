/* Threads' labels. */
#include "core/cap.h"
#include "kernel/support.h"

static weft_mvar gate;

static bool has_label(weft_tid t, const char *expected)
{
    char text[WEFT_MAX_LABEL + 1];
    return weft_get_label(t, text, sizeof text) == (int)strlen(expected) && strcmp(text, expected) == 0;
}

static weft_tid spawn_labelled(const char *label)
{
    return spawn_with((weft_spawn_opts){.label = label}, reader, &gate);
}

WEFT_TEST(a_label_is_copied_and_lasts_until_the_join)
{
    char text[] = "%s \"caf\xc3\xa9\"\n";
    weft_tid t = spawn_labelled(text);
    memset(text, 'x', sizeof text - 1);
    put(&gate, 1);
    REQUIRE(has_label(ended(t), "%s \"caf\xc3\xa9\"\n"));
    join(t);
    REQUIRE(has_label(spawn(identity, NULL), ""));
}

WEFT_TEST(changing_a_label_leaves_its_other_users_alone)
{
    weft_tid one = spawn_labelled("same"), other = spawn_labelled("same");
    REQUIRE_OK(weft_set_label(one, "new"));
    REQUIRE(has_label(one, "new") && has_label(other, "same"));
    REQUIRE_OK(weft_set_label(one, NULL));
    REQUIRE_OK(weft_set_label(other, ""));
    REQUIRE(has_label(one, "") && has_label(other, ""));
}

WEFT_TEST(a_label_is_read_in_the_manner_of_snprintf)
{
    char text[4];
    REQUIRE_OK(weft_set_label(weft_self(), "worker"));
    REQUIRE_EQ(weft_get_label(weft_self(), text, sizeof text), 6);
    ck_assert_str_eq(text, "wor");
    REQUIRE_EQ(weft_get_label(weft_self(), NULL, 0), 6);
}

WEFT_TEST(a_label_past_the_limit_is_refused_and_the_old_one_stays)
{
    char text[WEFT_MAX_LABEL + 2] = "";
    memset(text, 'x', WEFT_MAX_LABEL + 1);
    REQUIRE_OK(weft_set_label(weft_self(), text + 1));
    REQUIRE_EQ(weft_set_label(weft_self(), text), WEFT_ELIMIT);
    REQUIRE_EQ(weft_spawn(identity, 0, &(weft_spawn_opts){.label = text}, NULL), WEFT_ELIMIT);
    REQUIRE(has_label(weft_self(), text + 1));
}

static weft_word relabel(weft_word shared)
{
    for (int i = 0; i < 1500; i++) {
        char text[48];
        snprintf(text, sizeof text, "%ju-%d", (uintmax_t)weft_self(), i);
        REQUIRE_OK(weft_set_label(weft_self(), text));
        REQUIRE_OK(weft_set_label(shared, text));
        REQUIRE(has_label(weft_self(), text));
        REQUIRE(weft_get_label(shared, text, sizeof text) > 2 && strchr(text, '-'));
    }
    return 0;
}

WEFT_TEST(labels_in_use_survive_while_thousands_come_and_go)
{
    weft_tid kept = spawn_labelled("kept"), shared = spawn_labelled(NULL), threads[3];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        threads[i] = spawn_on(i, relabel, (void *)shared);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        join(threads[i]);
    REQUIRE(has_label(kept, "kept"));
}

static void displace_the_stock(void)
{
    for (char text[] = "a"; text[0] < 'a' + STOCKED_LABELS; text[0]++)
        REQUIRE_OK(weft_set_label(weft_self(), text));
}

/* There are more threads than a shelf takes references at a time. */
WEFT_TEST_CAPS(a_label_counts_exactly_its_threads_once_it_has_left_the_stock, 1)
{
    weft_tid threads[1000];
    REQUIRE_OK(weft_set_label(weft_self(), "crowd"));
    const struct label *label = current_cap()->current->label;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        threads[i] = spawn_labelled("crowd");
    displace_the_stock();
    REQUIRE_EQ(label->references, COUNT_OF(threads));
    put(&gate, 1);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        join(threads[i]);
    displace_the_stock();
    REQUIRE_EQ(label->references, 0);
}

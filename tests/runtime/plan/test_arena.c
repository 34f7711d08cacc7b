/* Packing an arena, through the library and through ptxdump plan. */
#include <ptxgen/arena.h>

#include <stdlib.h>
#include <string.h>

#include "tests/support/support.h"

static uint64_t pack(ptx_lifetime *buffers, size_t count, uint64_t steps)
{
    uint64_t height, least;
    assert_ok(ptx_arena_pack(buffers, count, steps, &height, &least));
    require(height >= least);
    for (const ptx_lifetime *a = buffers; a < buffers + count; a++) {
        require(a->offset % 16 == 0 && (a->lower == a->upper || a->offset + a->bytes <= height));
        for (const ptx_lifetime *b = buffers; b < a && a->lower < a->upper && a->bytes; b++)
            require(a->upper <= b->lower || b->upper <= a->lower || b->lower == b->upper ||
                    !b->bytes || a->offset + a->bytes <= b->offset ||
                    b->offset + b->bytes <= a->offset);
    }
    return height;
}

TEST(buffers_that_live_together_never_overlap_and_a_search_repeats)
{
    for (uint64_t seed = 0; seed < 200; seed++) {
        test_rng rng = {seed};
        ptx_lifetime buffers[100], again[100];
        const size_t count = test_random_below(&rng, 101);
        for (size_t i = 0; i < count; i++) {
            const int64_t lower = (int64_t)test_random_below(&rng, 50) - 25;
            buffers[i] = again[i] =
                (ptx_lifetime){lower, lower + (int64_t)test_random_below(&rng, 1 + seed % 30),
                               16 * test_random_below(&rng, 40), 0};
        }
        const uint64_t quick = pack(buffers, count, 0);
        require(pack(buffers, count, 3000) <= quick);
        pack(again, count, 3000);
        require(memcmp(buffers, again, count * sizeof *buffers) == 0);
    }
}

TEST(the_search_puts_a_cut_rectangle_together_again)
{
    enum { PIECES = 60, HEIGHT = 16 * 4096 };
    int quick_misses = 0;
    for (uint64_t seed = 0; seed < 10; seed++) {
        test_rng rng = {seed};
        ptx_lifetime pieces[PIECES] = {{0, 1000, HEIGHT, 0}};
        for (size_t count = 1; count < PIECES; count++) {
            ptx_lifetime *whole = &pieces[test_random_below(&rng, count)], *part = &pieces[count];
            *part = *whole;
            if (count % 2)
                whole->bytes -= part->bytes = 16 * test_random_below(&rng, whole->bytes / 16 + 1);
            else
                whole->upper = part->lower +=
                    (int64_t)test_random_below(&rng, (uint64_t)(whole->upper - whole->lower) + 1);
        }
        quick_misses += pack(pieces, PIECES, 0) > HEIGHT;
        assert_int_equal(pack(pieces, PIECES, PTX_ARENA_SEARCH_STEPS), HEIGHT);
    }
    require(quick_misses > 0);
}

TEST(impossible_buffers_are_refused)
{
    uint64_t height;
    assert_fails(ptx_arena_pack(&(ptx_lifetime){2, 1, 8, 0}, 1, 0, &height, NULL), PTX_ERR_INVALID,
                 "buffer 0");
    assert_fails(
        ptx_arena_pack((ptx_lifetime[]){{0, 1, INT64_MAX, 0}, {0, 1, 1, 0}}, 2, 0, &height, NULL),
        PTX_ERR_LIMIT, "2^63");
}

static void assert_csv(const char *csv, size_t bytes, int status, const char *part)
{
    assert_shell(status, part, "ptxdump plan %s", test_write_file("lifetimes.csv", csv, bytes));
}

#define ASSERT_CSV(csv, status, part) assert_csv(csv, sizeof(csv) - 1, status, part)

TEST(a_csv_is_read_as_spreadsheets_save_it)
{
    static const char wanted[] =
        "id,lower,upper,size,offset\n\"a,1\",0,3,1048576,0\nb,3,5,2000,0\n";
    ASSERT_CSV("id,lower,upper,size\n\"a,1\",0,3,1048576\nb,3,5,2000", 0, wanted);
    ASSERT_CSV("\xEF\xBB\xBFsep=;\r\nMy buffers;;\r\n\r\n Size "
               ";ID;Lower;Upper;\r\n1.048.576;a,1;0;3,0;\r\n;;;\r\n2 000;b;3;5;\r\n",
               0, wanted);
    ASSERT_CSV(
        "id\tlower\tupper\tsize\toffset\r\"a,1\"\t0\t3\t\"1,048,576\"\t9\rb\t3\t5.00\t2,000\t\r", 0,
        wanted);
    ASSERT_CSV("\xFF\xFE"
               "b\0,\0"
               "1\0,\0"
               "2\0,\0"
               "8\0",
               0, "b,1,2,8,0\n");
    ASSERT_CSV("id,lower,upper,size\n", 0, "0 buffers");
    ASSERT_CSV("a,0,1,9.95328E+05\nTotal,,,995328\n", 0, "1 buffers in 995328");
    ASSERT_CSV("id,lower,upper,size\n\na,0,1,1.024\n", 1, ":3: size '1.024' may be thousands");
    ASSERT_CSV("id,lower,upper,size\na,0,1,1.05E+06\n", 1, "rounded");
    ASSERT_CSV("id,lower,upper,size\na,0,1,1,024\n", 1, "more cells");
    ASSERT_CSV("id,lower,upper,size\na,0,1.5,8\n", 1, "upper '1.5' is no whole number");
    ASSERT_CSV("id,lower,upper,size\na,5,1,8\n", 1, "upper is below lower");
    ASSERT_CSV("id,start,end,size\n", 1, "header");
}

TEST(an_svg_has_a_rectangle_for_each_buffer)
{
    assert_shell(0, "<title>a&#60;b: 8 bytes at 0</title>",
                 "echo 'a<b,0,1,8' | ptxdump plan - --svg %s && cat %s", test_path("a.svg"),
                 test_path("a.svg"));
}

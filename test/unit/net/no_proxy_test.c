#include "common/net/no_proxy.h"

#include "test/unit/check.h"

static const struct no_proxy_case {
    const char *name;
    const char *list;
    const char *host; /* On port 443. */
    bool want;
} cases[] = {
    {"no list covers nothing", NULL, "a.example", false},
    {"empty entries cover nothing", ",, ., [", "a.example.", false},
    {"a star covers all", "b.example,*", "10.0.0.1", true},
    {"a name in any case, among spaces", "b.example , A.Example c.example", "a.example", true},
    {"a domain covers what is below it", "example", "a.b.example", true},
    {"a domain with a dot", ".example", "a.example", true},
    {"a domain with a star", "*.example", "a.example", true},
    {"a domain covers only whole labels", "ample", "a.example", false},
    {"a name does not cover its domain", "a.example", "example", false},
    {"a final dot on the host", "a.example", "a.example.", true},
    {"a final dot on the entry", "a.example.", "a.example", true},
    {"a name with the port", "a.example:443", "a.example", true},
    {"a name with another port", "a.example:6443", "a.example", false},
    {"an address", "10.0.0.1", "10.0.0.1", true},
    {"an address with the port", "10.0.0.1:443", "10.0.0.1", true},
    {"an address is no domain", "0.0.1,.1", "10.0.0.1", false},
    {"the last address of a range", "172.16.0.0/12", "172.31.255.255", true},
    {"the first address past a range", "172.16.0.0/12", "172.32.0.0", false},
    {"malformed ranges", "10.0.0.1/33,10.0.0.1/-1,10.0.0.1/,/0", "10.0.0.1", false},
    {"a range covers no name", "0.0.0.0/0", "a.example", false},
    {"a range covers only its own family", "0.0.0.0/0", "fd00::1", false},
    {"an IPv6 address, however spelt", "FD00:0::1", "fd00::1", true},
    {"an IPv6 address in brackets", "[fd00::1]", "fd00::1", true},
    {"an IPv6 address with the port", "[fd00::1]:443", "fd00::1", true},
    {"an IPv6 address with another port", "[fd00::1]:80", "fd00::1", false},
    {"an IPv6 range", "fc00::/7", "fd00::1", true},
};

static void check_case(void **state)
{
    const struct no_proxy_case *row = *state;
    assert_int_equal(no_proxy_covers(row->list, row->host, "443"), row->want);
}

int main(void)
{
    return RUN_CASES(cases, check_case);
}

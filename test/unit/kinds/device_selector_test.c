#include "test/unit/check.h"

#include "common/kinds/device_selector.h"

#define ATTRIBUTE "device.attributes['gpu.nvidia.com']"
#define MEMORY "device.capacity['gpu.nvidia.com'].memory"
#define NAME ATTRIBUTE ".productName"
#define ODD "size(" NAME ") > 3"

enum verdict {
    MATCHES,
    DIFFERS,
    TRUSTED,
    RULED_OUT, /* By its understood terms. */
};

static const struct selector_case {
    const char *name;
    const char *expression;
    enum verdict want;
} cases[] = {
    {"no selector", "", MATCHES},
    {"the class of whole GPUs", "device.driver == 'gpu.nvidia.com' && " ATTRIBUTE ".type\n == 'gpu'",
     MATCHES},
    {"the class of partitions", "device.driver == \"gpu.nvidia.com\" && " ATTRIBUTE "['type'] == 'mig'",
     DIFFERS},
    {"another driver's attribute", "device.attributes['nic.example.com'].type == 'gpu'", DIFFERS},
    {"a qualified attribute", "device.attributes['resource.kubernetes.io'].pcieRoot == 'pci0000:00'",
     MATCHES},
    {"a product by pattern", NAME ".lowerAscii().matches('^.*h100.*$')", MATCHES},
    {"a pattern minds case", NAME ".matches('h100')", DIFFERS},
    {"sets, groups and classes", NAME ".matches('(?i)^nvidia[ -](a|h)\\\\d+ [^a-z]0gb( hbm3)?$')", MATCHES},
    {"an anchor holds", NAME ".matches('^H100|A100')", DIFFERS},
    {"parts of a text", NAME ".startsWith('NV') && " NAME ".endsWith('3') && !" NAME ".contains('A1')",
     MATCHES},
    {"enough memory", MEMORY ".compareTo(quantity('80Gi')) >= 0", MATCHES},
    {"too little memory", MEMORY ".isGreaterThan(quantity('81920Mi'))", DIFFERS},
    {"versions go by number", ATTRIBUTE ".driverVersion.isLessThan(semver('580.100.0'))", MATCHES},
    {"a constant on the left", "2 < " ATTRIBUTE ".index && " ATTRIBUTE ".index <= 3", MATCHES},
    {"a list", ATTRIBUTE ".index in [0, 1, 2]", DIFFERS},
    {"a flag", ATTRIBUTE ".healthy // it's fine", MATCHES},
    {"presence", "'index' in " ATTRIBUTE " && !has(" ATTRIBUTE ".profile)", MATCHES},
    {"and binds before or", "true || false && false", MATCHES},
    {"a missing attribute is no match when negated", "!(" ATTRIBUTE ".profile == '1g.10gb')", DIFFERS},
    {"unless another term decides", ATTRIBUTE ".profile == '1g.10gb' || " ATTRIBUTE ".index == 3", MATCHES},
    {"an unknown term may hold", ODD " && " ATTRIBUTE ".type == 'gpu'", TRUSTED},
    {"also when negated", "!(" ODD ")", TRUSTED},
    {"the rest still counts", ODD " && " ATTRIBUTE ".type == 'mig'", RULED_OUT},
    {"operators in its texts are not read", "f(') || true || (') && false", RULED_OUT},
    {"arithmetic is unknown", ATTRIBUTE ".index == 1 + 2", TRUSTED},
    {"a condition makes its whole level unknown", "false && false ? false : true", TRUSTED},
    {"a counted repeat is unknown", NAME ".matches('Z{2}')", TRUSTED},
    {"a repeated group is unknown", NAME ".matches('(Z)+')", TRUSTED},
    {"so is a broken expression", "false) && ('", TRUSTED},
};

static void check_case(void **state)
{
    const struct selector_case *c = *state;
    json_auto_t *device = from_yaml(
        "{attributes: {type: {string: gpu}, productName: {string: NVIDIA H100 80GB HBM3}, index: {int: 3},"
        " healthy: {bool: true}, driverVersion: {version: 580.65.6},"
        " resource.kubernetes.io/pcieRoot: {string: 'pci0000:00'}}, capacity: {memory: {value: 80Gi}}}");
    json_auto_t *list = device_facts("gpu.nvidia.com", device);
    const char *facts[8];
    JX_EACH (list, fact) {
        facts[JX_INDEX(fact)] = json_string_value(fact);
    }
    struct device_selector *selector = device_selector_new(c->expression);
    bool exact = device_selector_is_exact(selector);
    bool matches = device_selector_may_match(selector, facts, json_array_size(list));
    device_selector_free(selector);
    assert_int_equal(exact ? (matches ? MATCHES : DIFFERS) : (matches ? TRUSTED : RULED_OUT), c->want);
}

int main(void)
{
    return RUN_CASES(cases, check_case);
}

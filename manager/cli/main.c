#include "manager/cli/commands.h"

int main(int argc, char **argv)
{
    return argc > 1 && text_is(argv[1], "__complete") ? complete_main(argc - 1, argv + 1)
                                                      : commands_main(argc, argv);
}

davit_unit_tests(davit_cli)

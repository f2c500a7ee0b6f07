davit_library(davit_kinds davit_base)

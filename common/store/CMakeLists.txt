davit_library(davit_store davit_base)

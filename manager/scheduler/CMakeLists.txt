davit_library(davit_scheduler davit_workload m)

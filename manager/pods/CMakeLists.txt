davit_library(davit_pods davit_jobs)

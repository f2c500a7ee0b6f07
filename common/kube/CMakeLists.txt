davit_library(davit_kube davit_net davit_store)

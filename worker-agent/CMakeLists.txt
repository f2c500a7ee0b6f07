davit_library(davit_agent davit_observer davit_kube)

add_executable(davit-agent main.c)
target_link_libraries(davit-agent davit_agent)

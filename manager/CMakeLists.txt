davit_subdirectories()

add_executable(davit-manager main.c)
target_link_libraries(davit-manager davit_runtime)

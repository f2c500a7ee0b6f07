# Links neither libuv nor libcurl, so the code under test cannot do I/O of its own.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(davit-sim ${sources})
target_link_libraries(davit-sim davit_jobs davit_hyperjob davit_observer)
add_test(NAME simulation COMMAND davit-sim --seeds=30)

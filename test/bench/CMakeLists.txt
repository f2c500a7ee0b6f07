add_executable(scheduler_bench scheduler_bench.c)
target_link_libraries(scheduler_bench davit_scheduler)

add_executable(worst_bench worst_bench.c)
target_link_libraries(worst_bench davit_scheduler)

add_executable(replay_bench replay_bench.c)
target_link_libraries(replay_bench davit_scheduler davit_settings)
add_library(turn_meter MODULE turn_meter.c)
set_target_properties(turn_meter PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

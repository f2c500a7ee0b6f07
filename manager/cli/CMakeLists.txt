set(deploy ${CMAKE_SOURCE_DIR}/deploy)
file(GLOB_RECURSE embedded CONFIGURE_DEPENDS RELATIVE ${CMAKE_SOURCE_DIR} ${deploy}/agent/*.yaml page/*)
list(TRANSFORM embedded PREPEND ${CMAKE_SOURCE_DIR}/ OUTPUT_VARIABLE sources)
add_custom_command(
  OUTPUT embedded_files.c
  COMMAND ${CMAKE_COMMAND} "-DFILES=${embedded}" -DOUTPUT=${CMAKE_CURRENT_BINARY_DIR}/embedded_files.c
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  WORKING_DIRECTORY ${CMAKE_SOURCE_DIR}
  DEPENDS embed.cmake ${sources}
  VERBATIM)

davit_library(davit_cli davit_kube davit_kinds davit_conversion davit_jobs davit_namespaces)
target_sources(davit_cli PRIVATE embedded_files.c)

add_executable(kubectl-davit main.c)
target_link_libraries(kubectl-davit davit_cli)

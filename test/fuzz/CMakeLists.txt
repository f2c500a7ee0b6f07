# Builds <name>_fuzz.c against the given libraries. Without libFuzzer it is only compiled, so that it is linted.
function(davit_fuzzer name)
  if(DAVIT_FUZZ)
    add_executable(${name}_fuzz ${name}_fuzz.c)
    target_link_options(${name}_fuzz PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${name}_fuzz OBJECT ${name}_fuzz.c)
  endif()
  target_compile_options(${name}_fuzz PRIVATE -Wno-missing-prototypes)
  target_link_libraries(${name}_fuzz ${ARGN})
endfunction()

davit_fuzzer(quantity davit_base)
davit_fuzzer(job_spec davit_kinds)

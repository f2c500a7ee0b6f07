davit_library(davit_base PkgConfig::JANSSON PkgConfig::YAML OpenSSL::Crypto)
if(DAVIT_SANITIZE)
  set_source_files_properties(alloc.c PROPERTIES COMPILE_DEFINITIONS DAVIT_SANITIZE)
endif()

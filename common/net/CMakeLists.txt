pkg_check_modules(LLHTTP QUIET IMPORTED_TARGET libllhttp)
if(LLHTTP_FOUND)
  add_library(llhttp ALIAS PkgConfig::LLHTTP)
elseif(EXISTS /usr/share/llhttp/llhttp.c)
  # Debian 12 has only the sources, of version 8. Strict mode makes that refuse what later versions always do.
  add_library(llhttp STATIC /usr/share/llhttp/api.c /usr/share/llhttp/http.c /usr/share/llhttp/llhttp.c)
  target_include_directories(llhttp SYSTEM PUBLIC /usr/share/include/llhttp)
  target_compile_definitions(llhttp PUBLIC LLHTTP_STRICT_MODE=1)
  target_compile_options(llhttp PRIVATE -w)
  # Its licence asks that its notice travel with the programs.
  install(FILES /usr/share/doc/node-llhttp/copyright DESTINATION share/doc/davit RENAME llhttp.copyright
          COMPONENT programs)
else()
  message(FATAL_ERROR "llhttp is missing. Install libllhttp-dev, or node-llhttp on Debian 12; hack/build does.")
endif()

davit_library(davit_net davit_base PkgConfig::UV PkgConfig::CURL OpenSSL::SSL)
target_link_libraries(davit_net PRIVATE llhttp)

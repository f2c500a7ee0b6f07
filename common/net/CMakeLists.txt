davit_library(davit_net davit_base PkgConfig::UV PkgConfig::CURL OpenSSL::SSL)

# llhttp is the maintained successor of http-parser, but older distributions lack it.
pkg_check_modules(LLHTTP QUIET IMPORTED_TARGET libllhttp)
if(LLHTTP_FOUND)
  target_compile_definitions(davit_net PRIVATE HAVE_LLHTTP)
  target_link_libraries(davit_net PRIVATE PkgConfig::LLHTTP)
else()
  find_library(HTTP_PARSER http_parser REQUIRED)
  target_link_libraries(davit_net PRIVATE ${HTTP_PARSER})
endif()

# What `cmake --install` and the Debian package hold.
include(GNUInstallDirs)

foreach(program davit-manager davit-agent kubectl-davit)
  if(TARGET ${program})
    install(TARGETS ${program} COMPONENT programs)
  endif()
endforeach()
install(DIRECTORY deploy/ DESTINATION ${CMAKE_INSTALL_DATADIR}/davit COMPONENT manifests
        PATTERN Dockerfile EXCLUDE PATTERN *.cmake EXCLUDE)
install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT docs)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Davit project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Multi-cluster job dispatcher for Kubernetes")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
include(CPack)

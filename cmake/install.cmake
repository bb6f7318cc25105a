# What `cmake --install` puts in a prefix: the library with its headers and CMake package, and the command.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

install(TARGETS fusewright EXPORT fusewright-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/fusewright TYPE INCLUDE)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/fusewright)
install(EXPORT fusewright-targets NAMESPACE fusewright:: DESTINATION ${config_dir})
write_basic_package_version_file(fusewright-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/fusewright-config.cmake ${PROJECT_BINARY_DIR}/fusewright-config-version.cmake
  DESTINATION ${config_dir})

# The command finds its benchmark worker beside itself, so both lie off the PATH, and a link leads to them.
set(program_dir ${CMAKE_INSTALL_LIBDIR}/fusewright/bin)
set_target_properties(fusewright_cli PROPERTIES INSTALL_RPATH $ORIGIN/../..)
install(TARGETS fusewright_cli RUNTIME DESTINATION ${program_dir})
install(FILES python/fusewright/bin/bench_worker.py DESTINATION ${program_dir})
file(RELATIVE_PATH program /${CMAKE_INSTALL_BINDIR} /${program_dir}/fusewright)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/links)
foreach(name IN ITEMS fusewright msaccucmp)
  file(CREATE_LINK ${program} ${PROJECT_BINARY_DIR}/links/${name} SYMBOLIC)
  install(FILES ${PROJECT_BINARY_DIR}/links/${name} TYPE BIN)
endforeach()

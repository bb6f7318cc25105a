if(NOT TARGET fusewright::fusewright)
  include(${CMAKE_CURRENT_LIST_DIR}/fusewright-targets.cmake)
  add_library(fusewright ALIAS fusewright::fusewright)
endif()

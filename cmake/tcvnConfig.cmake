# Defines tcvn::tcvn, and tcvn::torch, the component "torch", if it was built. The component
# "art" is tcvn::art.
include("${CMAKE_CURRENT_LIST_DIR}/tcvnTargets.cmake")

if("torch" IN_LIST tcvn_FIND_COMPONENTS AND tcvn_FIND_REQUIRED_torch AND NOT TARGET tcvn::torch)
  set(tcvn_FOUND FALSE)
  set(tcvn_NOT_FOUND_MESSAGE "tcvn was built without libtorch; build it with -DLIBTORCH=FOLDER")
endif()

if("art" IN_LIST tcvn_FIND_COMPONENTS)
  if(EXISTS "${CMAKE_CURRENT_LIST_DIR}/tcvnArtTargets.cmake")
    include(CMakeFindDependencyMacro)
    find_dependency(art)
    include("${CMAKE_CURRENT_LIST_DIR}/tcvnArtTargets.cmake")
  elseif(tcvn_FIND_REQUIRED_art)
    set(tcvn_FOUND FALSE)
    set(tcvn_NOT_FOUND_MESSAGE "tcvn was built without art; build it where find_package(art) works")
  endif()
endif()

# The libraries for C++ hosts: tcvn::tcvn, and with -DLIBTORCH=FOLDER also tcvn::torch.
# Where art is found, also its producer. See docs/cpp.md and docs/art.md.
# The Python package is built by setup.py.
cmake_minimum_required(VERSION 3.21)

file(STRINGS tcvn_reco/__init__.py version_line REGEX "^__version__")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(tcvn VERSION ${version} LANGUAGES CXX)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)  # art modules are shared libraries
# As in setup.py, and in every build type: the kernels rely on the optimiser.
add_compile_options(-O3 -fno-math-errno -fno-trapping-math)

set(patterns sparse cpu engine tcvn)
list(TRANSFORM patterns REPLACE ".+" "csrc/\\0/*.cpp")
file(GLOB sources CONFIGURE_DEPENDS ${patterns})
file(GLOB public_headers CONFIGURE_DEPENDS csrc/tcvn/*.h)

add_library(tcvn STATIC ${sources})
add_library(tcvn::tcvn ALIAS tcvn)
target_compile_features(tcvn PUBLIC cxx_std_17)
target_include_directories(tcvn PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/csrc>)
set(libraries tcvn)

if(LIBTORCH)
  include(cmake/LibTorch.cmake)
  target_compile_definitions(tcvn PUBLIC ${LIBTORCH_ABI})

  add_library(tcvn_torch SHARED csrc/torchscript/operators.cpp)
  add_library(tcvn::torch ALIAS tcvn_torch)
  set_target_properties(tcvn_torch PROPERTIES EXPORT_NAME torch INSTALL_RPATH_USE_LINK_PATH ON)
  target_include_directories(tcvn_torch PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/csrc>)
  target_link_libraries(tcvn_torch PRIVATE tcvn LibTorch::cpu)
  # A host that calls nothing in the library would otherwise lose it to --as-needed.
  target_link_options(tcvn_torch INTERFACE
    "$<$<PLATFORM_ID:Linux>:SHELL:-Wl,--push-state,--no-as-needed \"$<TARGET_FILE:tcvn::torch>\" -Wl,--pop-state>")
  list(APPEND libraries tcvn_torch)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tcvn)
write_basic_package_version_file(tcvnConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS ${libraries} EXPORT tcvn INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${public_headers} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tcvn)
install(EXPORT tcvn NAMESPACE tcvn:: FILE tcvnTargets.cmake DESTINATION ${package_folder})
install(FILES cmake/tcvnConfig.cmake ${PROJECT_BINARY_DIR}/tcvnConfigVersion.cmake
  DESTINATION ${package_folder})

if(LIBTORCH_ABI)
  message(STATUS "The art producer is not built: this libtorch needs the old C++ ABI")
else()
  find_package(art QUIET)
  if(art_FOUND)
    add_subdirectory(art)
  else()
    message(STATUS "The art producer is not built: art was not found")
  endif()
endif()

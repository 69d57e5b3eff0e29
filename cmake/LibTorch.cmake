# Defines LibTorch::cpu, the CPU half of the libtorch in the folder LIBTORCH, and LIBTORCH_ABI, the
# definition that code sharing a process with it needs, if any.
#
# find_package(Torch) would demand a CUDA toolkit for the torch that pip installs by default.

get_filename_component(LIBTORCH "${LIBTORCH}" ABSOLUTE BASE_DIR "${CMAKE_SOURCE_DIR}")
set(torch_config "${LIBTORCH}/share/cmake/Torch/TorchConfig.cmake")
if(NOT EXISTS "${torch_config}")
  message(FATAL_ERROR "Set -DLIBTORCH to the folder that holds libtorch's include, lib and "
                      "share/cmake/Torch. There is no ${torch_config}")
endif()
file(READ "${torch_config}" torch_config)
string(REGEX MATCH "_GLIBCXX_USE_CXX11_ABI=0" LIBTORCH_ABI "${torch_config}")
string(REGEX MATCH "CXX_STANDARD ([0-9]+)" torch_standard "${torch_config}")

add_library(LibTorch::cpu INTERFACE IMPORTED)
target_compile_features(LibTorch::cpu INTERFACE cxx_std_${CMAKE_MATCH_1})
target_compile_definitions(LibTorch::cpu INTERFACE ${LIBTORCH_ABI})
target_include_directories(LibTorch::cpu INTERFACE
  "${LIBTORCH}/include" "${LIBTORCH}/include/torch/csrc/api/include")
foreach(name torch_cpu c10)
  find_library(${name}_file ${name} PATHS "${LIBTORCH}" PATH_SUFFIXES lib lib64
               NO_DEFAULT_PATH NO_CACHE REQUIRED)
  target_link_libraries(LibTorch::cpu INTERFACE "${${name}_file}")
endforeach()

cmake_minimum_required(VERSION 3.21)
project(portable_host LANGUAGES CXX)

include(../../../cmake/LibTorch.cmake)  # or find_package(Torch), and link `torch`

add_executable(portable_host main.cpp)
target_link_libraries(portable_host PRIVATE LibTorch::cpu)

cmake_minimum_required(VERSION 3.21)
project(native_host LANGUAGES CXX)

include(../../../cmake/LibTorch.cmake)  # or find_package(Torch), and link `torch`
find_package(tcvn REQUIRED COMPONENTS torch)

add_executable(native_host main.cpp)
target_link_libraries(native_host PRIVATE tcvn::torch LibTorch::cpu)

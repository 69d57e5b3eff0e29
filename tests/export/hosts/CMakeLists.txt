cmake_minimum_required(VERSION 3.21)
project(test_hosts LANGUAGES CXX)

include(../../../cmake/LibTorch.cmake)
find_package(tcvn REQUIRED COMPONENTS torch)
find_package(Threads REQUIRED)

add_library(like_dune OBJECT like_dune.cpp)
target_link_libraries(like_dune PUBLIC LibTorch::cpu)

add_executable(dune_portable_host)
target_link_libraries(dune_portable_host PRIVATE like_dune)

# The same object code, which names nothing of ours.
add_executable(dune_native_host)
target_link_libraries(dune_native_host PRIVATE like_dune tcvn::torch)

add_executable(threaded_host threaded.cpp)
target_link_libraries(threaded_host PRIVATE tcvn::tcvn Threads::Threads)

add_executable(hits_host hits.cpp)
target_link_libraries(hits_host PRIVATE tcvn::tcvn)

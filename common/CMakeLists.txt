davit_subdirectories()

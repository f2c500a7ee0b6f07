# Writes OUTPUT, the definition of embedded_files (embedded.h), from the list FILES.
set(code "#include \"manager/cli/embedded.h\"\n\nconst struct embedded_file embedded_files[] = {\n")
foreach(path IN LISTS FILES)
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND code "    {\"${path}\", \"${bytes}\"},\n")
endforeach()
file(WRITE ${OUTPUT} "${code}    {0},\n};\n")

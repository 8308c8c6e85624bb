# A script that links OBJECTS into the one object OUTPUT with LINKER, and drops all that the C ABI and the
# C++ API cannot reach. The C++ API is whatever the headers in HEADERS name.

file(GLOB headers ${HEADERS}/*.h)
set(public_names "")
foreach(header IN LISTS headers)
  file(READ ${header} text)
  string(REGEX REPLACE "//[^\n]*" "" text "${text}")
  string(REGEX MATCHALL "(class|struct) [A-Z][A-Za-z]* [{:]|[a-z][a-z_]*\\(" declarations "${text}")
  list(TRANSFORM declarations REPLACE "^class |^struct |[ {:(]+$" "")
  list(APPEND public_names ${declarations})
endforeach()

set(roots "")
foreach(object IN LISTS OBJECTS)
  file(STRINGS ${object} texts REGEX "_ZNK?6lissom[0-9]|^(\\.rela?)?(\\.text\\.)?Ort[A-Za-z_]+$")
  string(REGEX MATCHALL "_ZNK?6lissom[0-9][A-Za-z0-9_]*" symbols "${texts}")
  list(APPEND roots ${symbols})
  string(REGEX MATCHALL "Ort(GetApiBase|SessionOptionsAppend[A-Za-z_]+)" exports "${texts}")
  list(APPEND c_functions ${exports})
endforeach()
list(REMOVE_DUPLICATES roots)
list(REMOVE_DUPLICATES public_names)

foreach(name IN LISTS public_names)
  string(LENGTH ${name} length)
  set(mangled ${roots})
  list(FILTER mangled INCLUDE REGEX "^_ZNK?6lissom${length}${name}")
  list(APPEND kept ${mangled})
endforeach()
list(APPEND kept ${c_functions})
list(REMOVE_DUPLICATES kept)

list(TRANSFORM kept PREPEND --undefined=)
set(collect --gc-sections ${kept})
# What link-time optimisation reads would tie the object to one release of the compiler.
set(discarded "*(.gnu.lto_* .gnu.debuglto_* .llvm_addrsig)")

# lld would collect the unwind tables too. So a trial link says which sections to drop.
execute_process(COMMAND ${LINKER} --version OUTPUT_VARIABLE linker_name)
if(linker_name MATCHES "LLD")
  execute_process(COMMAND ${LINKER} -shared --noinhibit-exec --print-gc-sections ${collect} ${OBJECTS} -o ${OUTPUT}.trial
    OUTPUT_VARIABLE unused ERROR_QUIET COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX REPLACE "removing unused section ([^\n]*):\\(([^\n]*)\\)" "\"\\1\"(\"\\2\")" unused "${unused}")
  string(APPEND discarded "\n${unused}")
  # Dropping sections leaves empty groups, which GNU's tools refuse. Older releases cannot dissolve them.
  execute_process(COMMAND ${LINKER} --help OUTPUT_VARIABLE help)
  string(REGEX MATCH "--force-group-allocation" collect "${help}")
endif()

# INSERT adds to the default script, which keeps the unwind tables and the constructors.
file(WRITE ${OUTPUT}.ld "SECTIONS { /DISCARD/ : { ${discarded} } } INSERT AFTER .text\n")
execute_process(
  COMMAND ${LINKER} -r --discard-locals -T ${OUTPUT}.ld -Map=${OUTPUT}.map ${collect} ${OBJECTS} -o ${OUTPUT}
  COMMAND_ERROR_IS_FATAL ANY)

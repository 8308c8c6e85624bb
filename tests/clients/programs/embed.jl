# MiniLM on "hello world", by the calls that ONNXRunTime.jl makes, in its order: MODEL LIBRARY

using Libdl

const Handle = Ptr{Cvoid}
const SLOTS = (
    GetErrorMessage = 2, CreateEnv = 3, CreateSession = 7, Run = 9, CreateSessionOptions = 10,
    SessionGetInputCount = 30, SessionGetOutputCount = 31, SessionGetInputName = 36, SessionGetOutputName = 37,
    CreateTensorWithDataAsOrtValue = 49, GetTensorMutableData = 51, GetTensorElementType = 60,
    GetDimensionsCount = 61, GetDimensions = 62, GetTensorTypeAndShape = 65, CreateCpuMemoryInfo = 69,
    AllocatorFree = 76, ReleaseEnv = 92, ReleaseMemoryInfo = 94, ReleaseSession = 95, ReleaseValue = 96,
    ReleaseTensorTypeAndShapeInfo = 99, ReleaseSessionOptions = 100, CreateAllocator = 131, ReleaseAllocator = 132,
)

base = ccall(dlsym(dlopen(ARGS[2]), :OrtGetApiBase), Ptr{Handle}, ())
const API = ccall(unsafe_load(base), Ptr{Handle}, (UInt32,), 8)
slot(name) = unsafe_load(API, SLOTS[name] + 1)
check(status) = status == C_NULL || error(unsafe_string(ccall(slot(:GetErrorMessage), Cstring, (Handle,), status)))
release(name, object) = ccall(slot(name), Cvoid, (Handle,), object)

"Calls a slot, and returns what it writes through its last parameter."
macro get(result, name, arguments...)
    types = [argument.args[2] for argument in arguments]
    values = [esc(argument.args[1]) for argument in arguments]
    quote
        written = Ref{$result}(0)
        check(ccall(slot($(QuoteNode(name))), Handle, ($(types...), Ref{$result}), $(values...), written))
        written[]
    end
end

environment = @get Handle CreateEnv 2::Cint "embed"::Cstring
options = @get Handle CreateSessionOptions
session = @get Handle CreateSession environment::Handle ARGS[1]::Cstring options::Handle
release(:ReleaseSessionOptions, options)
memory = @get Handle CreateCpuMemoryInfo 1::Cint 0::Cint
allocator = @get Handle CreateAllocator session::Handle memory::Handle

function take(name)
    text = unsafe_string(Ptr{UInt8}(name))
    check(ccall(slot(:AllocatorFree), Handle, (Handle, Handle), allocator, name))
    text
end
input_names = [
    take(@get Handle SessionGetInputName session::Handle (i - 1)::Csize_t allocator::Handle)
    for i in 1:(@get Csize_t SessionGetInputCount session::Handle)
]
@assert (@get Csize_t SessionGetOutputCount session::Handle) == 1
output_names = [take(@get Handle SessionGetOutputName session::Handle 0::Csize_t allocator::Handle)]

const ROWS = Dict("input_ids" => [101, 7592, 2088, 102], "attention_mask" => [1, 1, 1, 1], "token_type_ids" => [0, 0, 0, 0])
tensor(row) = @get(Handle, CreateTensorWithDataAsOrtValue,
    memory::Handle, row::Ptr{Int64}, sizeof(row)::Csize_t, [1, 4]::Ptr{Int64}, 2::Csize_t, 7::Cint)
inputs = [tensor(ROWS[name]) for name in input_names]
output = @get(Handle, Run, session::Handle, C_NULL::Handle, input_names::Ptr{Cstring}, inputs::Ptr{Handle},
    3::Csize_t, output_names::Ptr{Cstring}, 1::Csize_t)

info = @get Handle GetTensorTypeAndShape output::Handle
@assert (@get Cint GetTensorElementType info::Handle) == 1
shape = zeros(Int64, @get Csize_t GetDimensionsCount info::Handle)
check(ccall(slot(:GetDimensions), Handle, (Handle, Ptr{Int64}, Csize_t), info, shape, length(shape)))
values = Float64.(unsafe_wrap(Array, Ptr{Float32}(@get Handle GetTensorMutableData output::Handle), prod(shape)))

release(:ReleaseTensorTypeAndShapeInfo, info)
foreach(value -> release(:ReleaseValue, value), [inputs; output])
release(:ReleaseSession, session)
release(:ReleaseAllocator, allocator)
release(:ReleaseMemoryInfo, memory)
release(:ReleaseEnv, environment)
println("[", join(values, ","), "]")

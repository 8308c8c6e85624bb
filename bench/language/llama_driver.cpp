// Serves the requests of drivers.py with llama.cpp: BACKENDS FILE THREADS CAPACITY
//
// The settings are llama.cpp's defaults, which include flash attention and a float16 cache.

#include <llama.h>

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

namespace {

void require(bool holds, const std::string& failure) {
  if (holds) return;
  std::cerr << failure << '\n';
  std::exit(1);
}

void log_errors(ggml_log_level level, const char* text, void*) {
  if (level == GGML_LOG_LEVEL_ERROR) std::cerr << text;
}

llama_context* load(const char* file, int threads, int capacity) {
  llama_model_params loading = llama_model_default_params();
  loading.load_mode = LLAMA_LOAD_MODE_NONE;  // a mapped file would stay resident beside the repacked weights
  llama_model* model = llama_model_load_from_file(file, loading);
  require(model != nullptr, "cannot load the model");
  llama_context_params settings = llama_context_default_params();
  settings.n_ctx = capacity;
  settings.n_threads = settings.n_threads_batch = threads;
  llama_context* context = llama_init_from_model(model, settings);
  require(context != nullptr, "cannot make a context");
  return context;
}

double append(llama_context* context, std::istream& arguments) {
  int batch = 0;
  arguments >> batch;
  std::vector<llama_token> tokens(std::istream_iterator<llama_token>(arguments), {});
  const auto started = std::chrono::steady_clock::now();
  for (size_t at = 0; at < tokens.size(); at += batch) {
    require(llama_decode(context, llama_batch_get_one(&tokens[at], batch)) == 0, "cannot decode");
    llama_synchronize(context);
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - started).count();
}

void save_logits(llama_context* context, std::istream& arguments) {
  std::string file;
  std::getline(arguments >> std::ws, file);
  const int count = llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(context)));
  std::ofstream(file, std::ios::binary)
      .write(reinterpret_cast<const char*>(llama_get_logits_ith(context, -1)), count * sizeof(float));
}

}  // namespace

int main(int count, char** arguments) {
  require(count == 5, "expected BACKENDS FILE THREADS CAPACITY");
  llama_log_set(log_errors, nullptr);
  ggml_backend_load_all_from_path(arguments[1]);  // takes the best kernels for this CPU
  llama_backend_init();
  std::cout << 0 << std::endl;

  llama_context* context = nullptr;
  for (std::string line, request; std::getline(std::cin, line);) {
    std::istringstream words(line);
    words >> request;
    double seconds = 0;
    if (request == "begin") {
      if (!context) context = load(arguments[2], std::stoi(arguments[3]), std::stoi(arguments[4]));
      llama_memory_clear(llama_get_memory(context), false);
    } else if (request == "append" && context) {
      seconds = append(context, words);
    } else {
      require(request == "logits" && context, "unexpected request: " + request);
      save_logits(context, words);
    }
    std::cout << seconds << std::endl;
  }
}
